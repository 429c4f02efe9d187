gradwire_library(gradwire_compiler
  SOURCES compile.cc fold.cc fuse.cc kernel_builder.cc layout.cc lower.cc pick.cc plan.cc
          roles.cc schedule.cc simplify.cc tasks.cc views.cc
  DEPS gradwire_graph)
