add_test(NAME "package: it runs and builds a plug-in, wherever it is unpacked"
         COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/try-package ${PROJECT_BINARY_DIR} ${PROJECT_VERSION})
set_tests_properties("package: it runs and builds a plug-in, wherever it is unpacked" PROPERTIES
  LABELS package TIMEOUT 300 ENVIRONMENT "CXX=${CMAKE_CXX_COMPILER}")
