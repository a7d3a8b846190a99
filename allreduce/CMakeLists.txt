lockstep_add_library(allreduce FOLDERS . schedules PUBLIC lockstep_common PRIVATE fmt::fmt)
