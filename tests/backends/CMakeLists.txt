lockstep_add_tests(backends CONCURRENT FOLDERS . PRIVATE lockstep_allreduce lockstep_server)
