lockstep_add_library(test_parity FOLDERS parity PRIVATE lockstep_worker lockstep_test_support)
target_compile_options(lockstep_test_parity PRIVATE -O2)  # it loops over 25 million weights

lockstep_add_tests(worker FOLDERS . PRIVATE lockstep_worker lockstep_test_parity ZLIB::ZLIB JPEG::JPEG PNG::PNG hwy::hwy)

add_executable(model_probe)
lockstep_configure_target(model_probe FOLDERS probe PRIVATE lockstep_worker)
set_target_properties(model_probe PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
