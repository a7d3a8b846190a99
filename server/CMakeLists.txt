lockstep_add_library(server FOLDERS . PUBLIC lockstep_common PRIVATE fmt::fmt)
