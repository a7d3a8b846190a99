lockstep_add_tests(common CONCURRENT FOLDERS . PRIVATE lockstep_proto hwy::hwy PkgConfig::zmq)
