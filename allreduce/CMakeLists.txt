lockstep_add_library(allreduce FOLDERS . schedules shm PUBLIC lockstep_common PRIVATE fmt::fmt hwy::hwy)

# Each is built only if its library is found.
add_subdirectory(gloo)
add_subdirectory(mpi)
