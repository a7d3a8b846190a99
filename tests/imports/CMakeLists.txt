lockstep_add_tests(imports FOLDERS . PRIVATE lockstep_imports ZLIB::ZLIB)
