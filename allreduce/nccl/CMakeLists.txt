lockstep_add_module(nccl FOLDERS . PRIVATE lockstep_allreduce lockstep_cuda CUDA::nccl fmt::fmt)
