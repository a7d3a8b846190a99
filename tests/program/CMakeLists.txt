# These run the program itself.
lockstep_add_tests(program FOLDERS . PRIVATE lockstep_experiments lockstep_test_parity)
add_dependencies(program_tests lockstep)

function(add_test_plugin name source)
  add_library(${name} MODULE)
  lockstep_configure_target(${name} SOURCES ${source} PRIVATE lockstep_allreduce lockstep_server)
  target_compile_options(${name} PRIVATE -O0)
  set_target_properties(${name} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  add_dependencies(program_tests ${name})
endfunction()
add_test_plugin(faulty plugins/faulty.cpp)
