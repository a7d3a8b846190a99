# Only modules link this, so the program starts without CUDA.
lockstep_add_library(cuda FOLDERS . PUBLIC lockstep_common CUDA::cudart PRIVATE fmt::fmt)
# Without fused multiply-add, an update has the same bits as on the host.
lockstep_add_kernels(lockstep_cuda . --fmad=false)
