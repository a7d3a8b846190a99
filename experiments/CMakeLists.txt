lockstep_add_library(report FOLDERS stats report report/charts report/difference report/page
  PUBLIC lockstep_common lockstep_proto PRIVATE fmt::fmt Boost::headers)

# Ranks and their director, apart from any model or command.
lockstep_add_library(job FOLDERS cluster job machine PUBLIC lockstep_common lockstep_proto PRIVATE fmt::fmt)

# Readers of other tools' files.
lockstep_add_library(imports FOLDERS imports imports/pytorch
  PUBLIC lockstep_proto lockstep_worker PRIVATE lockstep_report fmt::fmt nlohmann_json::nlohmann_json)

lockstep_add_library(experiments
  FOLDERS cli director doctor emulation launcher plugins predict presets rank
  PUBLIC lockstep_allreduce lockstep_imports lockstep_job lockstep_report lockstep_server lockstep_worker spdlog::spdlog
  PRIVATE Boost::headers CLI11::CLI11 PkgConfig::xxhash tomlplusplus::tomlplusplus)

# The presets are compiled in, so that the program needs no files beside it.
file(GLOB presets CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/presets presets/*/*.toml)
foreach(preset IN LISTS presets)
  file(READ presets/${preset} text)
  string(APPEND entries "{\"${preset}\", R\"toml(${text})toml\"},\n")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS presets/${preset})
endforeach()
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/generated/presets.inc CONTENT "@entries@" @ONLY)

set_source_files_properties(cli/usage.cpp PROPERTIES COMPILE_DEFINITIONS LOCKSTEP_VERSION="${PROJECT_VERSION}")
set_source_files_properties(cli/options.cpp PROPERTIES COMPILE_OPTIONS -O0)  # CLI11 takes long to optimise

add_executable(lockstep)
lockstep_configure_target(lockstep SOURCES main.cpp PRIVATE lockstep_experiments)
add_dependencies(lockstep lockstep_modules)

add_executable(span_cost)
lockstep_configure_target(span_cost SOURCES benchmarks/span_cost.cpp PRIVATE lockstep_common)
set_target_properties(span_cost PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/benchmarks)

if(TARGET lockstep_mpi)
  set(MPI_CXX_SKIP_MPICXX ON)
  find_package(MPI QUIET COMPONENTS CXX)
  add_executable(bare_mpi_allreduce)
  lockstep_configure_target(bare_mpi_allreduce SOURCES benchmarks/bare_mpi_allreduce.cpp PRIVATE lockstep_common MPI::MPI_CXX)
  set_target_properties(bare_mpi_allreduce PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/benchmarks)
endif()
