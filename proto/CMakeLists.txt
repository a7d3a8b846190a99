set(generated_root ${PROJECT_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${generated_root})
file(GLOB definitions CONFIGURE_DEPENDS *.proto)

add_library(lockstep_proto SHARED)
foreach(definition IN LISTS definitions)
  get_filename_component(name ${definition} NAME_WE)
  set(outputs ${generated_root}/proto/${name}.pb.cc ${generated_root}/proto/${name}.pb.h)
  add_custom_command(
    OUTPUT ${outputs}
    COMMAND protobuf::protoc --cpp_out=${generated_root} -I ${PROJECT_SOURCE_DIR} ${definition}
    DEPENDS ${definitions})
  list(APPEND generated ${outputs})
endforeach()
add_custom_target(lockstep_proto_sources DEPENDS ${generated})
add_dependencies(lockstep_proto lockstep_proto_sources)
target_sources(lockstep_proto PRIVATE ${generated})
target_include_directories(lockstep_proto SYSTEM PUBLIC $<BUILD_INTERFACE:${generated_root}>)
target_link_libraries(lockstep_proto PUBLIC protobuf::libprotobuf)
set_target_properties(lockstep_proto PROPERTIES UNITY_BUILD OFF)  # the generated files share names
