lockstep_add_tests(job CONCURRENT FOLDERS . PRIVATE lockstep_job)
