lockstep_add_tests(loop FOLDERS . PRIVATE lockstep_allreduce lockstep_server lockstep_worker)

# Built from its own sources, so that the sanitizers need not build the engines.
lockstep_add_tests(loader CONCURRENT FOLDERS loader
  SOURCES ${PROJECT_SOURCE_DIR}/worker/data/data_set.cpp ${PROJECT_SOURCE_DIR}/worker/data/loader.cpp)
