add_executable(bare-nccl)
lockstep_configure_target(bare-nccl FOLDERS . PRIVATE lockstep_common CUDA::cudart CUDA::nccl fmt::fmt)
