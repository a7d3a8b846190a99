# As objects, so that tests can reach inside the module.
add_library(lockstep_cudnn_objects OBJECT)
lockstep_configure_target(lockstep_cudnn_objects FOLDERS . PUBLIC lockstep_worker lockstep_cuda CUDA::cudnn fmt::fmt)

lockstep_add_module(cudnn PRIVATE lockstep_cudnn_objects)
# The option lets kernels call constexpr functions, which they share with the other engines.
lockstep_add_kernels(lockstep_cudnn kernels --expt-relaxed-constexpr)
