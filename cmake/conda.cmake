# conda's libraries and the system's do not mix, and CMake would take each from wherever it first finds it. So the
# compiler decides between them. A folder in CMAKE_PREFIX_PATH is searched in either case.
if(NOT IS_DIRECTORY "$ENV{CONDA_PREFIX}")
  return()
endif()

set(conda_prefix "$ENV{CONDA_PREFIX}")
file(TO_CMAKE_PATH "$ENV{CMAKE_PREFIX_PATH}" asked_for)
cmake_path(IS_PREFIX conda_prefix "${CMAKE_CXX_COMPILER}" NORMALIZE compiler_is_condas)
if(compiler_is_condas)
  list(APPEND CMAKE_PREFIX_PATH ${conda_prefix})
  set(unwanted / /usr /usr/local)
else()
  set(unwanted ${conda_prefix})  # even "base" has its own fmt, spdlog and zlib
endif()
list(REMOVE_ITEM unwanted "" ${CMAKE_PREFIX_PATH} ${asked_for})
list(APPEND CMAKE_IGNORE_PREFIX_PATH ${unwanted})
