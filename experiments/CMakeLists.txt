lockstep_add_library(report FOLDERS stats report PUBLIC lockstep_common lockstep_proto PRIVATE fmt::fmt Boost::headers)
