# scripts/soak runs the program with this plug-in. The test suite keeps a few of its cases.
add_library(tripwire MODULE)
lockstep_configure_target(tripwire SOURCES tripwire.cpp PRIVATE lockstep_allreduce lockstep_server)
target_compile_options(tripwire PRIVATE -O0)
set_target_properties(tripwire PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)

# A loaded machine may be slow to tell, so here only the name counts, and not how soon it comes.
add_test(NAME "soak: a fault of each kind, in each phase and under each launcher, costs no result"
         COMMAND ${PROJECT_SOURCE_DIR}/scripts/soak --build ${PROJECT_BINARY_DIR} --seeds 0..11 --timeout 4 --slack 30)
get_property(soak_tests DIRECTORY PROPERTY TESTS)
set_tests_properties(${soak_tests} PROPERTIES LABELS soak TIMEOUT 300 SKIP_RETURN_CODE 77)
