# The installation has the build tree's shape: bin/, lib/ and lib/lockstep/, plus what a plug-in is built against.
include(CMakePackageConfigHelpers)

install(TARGETS lockstep RUNTIME DESTINATION bin)
install(TARGETS lockstep_experiments lockstep_imports lockstep_job lockstep_proto lockstep_report lockstep_server
        lockstep_worker LIBRARY DESTINATION lib)
get_target_property(modules lockstep_modules MANUALLY_ADDED_DEPENDENCIES)
if(modules)
  install(TARGETS ${modules} LIBRARY DESTINATION lib/lockstep)
endif()

install(TARGETS lockstep_allreduce lockstep_common LIBRARY DESTINATION lib)
install(DIRECTORY allreduce common DESTINATION include/lockstep FILES_MATCHING PATTERN "*.h"
        REGEX "/(cuda|gloo|mpi|nccl|shm)$" EXCLUDE)

install(DIRECTORY experiments/presets DESTINATION share/lockstep FILES_MATCHING PATTERN "*.toml")

# find_package(lockstep) works on an installation and on the build tree alike.
function(write_package folder prefix include_dir)
  configure_file(cmake/lockstep-config.cmake.in ${folder}/lockstep-config.cmake @ONLY)
  write_basic_package_version_file(${folder}/lockstep-config-version.cmake COMPATIBILITY SameMajorVersion)
endfunction()
set(relative_prefix "\${CMAKE_CURRENT_LIST_DIR}/../../..")
write_package(${PROJECT_BINARY_DIR}/lib/cmake/lockstep ${relative_prefix} ${PROJECT_SOURCE_DIR})
write_package(${PROJECT_BINARY_DIR}/package ${relative_prefix} ${relative_prefix}/include/lockstep)
install(DIRECTORY ${PROJECT_BINARY_DIR}/package/ DESTINATION lib/cmake/lockstep)
