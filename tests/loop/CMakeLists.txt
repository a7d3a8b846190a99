lockstep_add_tests(loop FOLDERS . PRIVATE lockstep_allreduce lockstep_server lockstep_worker)
