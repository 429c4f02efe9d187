gradwire_library(gradwire_compiler
  SOURCES affine.cc axis_order.cc batch_builder.cc compile.cc fold.cc fuse.cc in_place.cc kernel_builder.cc layout.cc
          lower.cc narrow_factors.cc outline.cc overlap.cc pick.cc plan.cc roles.cc schedule.cc shared_scalars.cc
          simplify.cc small_assembly.cc tasks.cc traffic.cc views.cc
  DEPS gradwire_graph
  PRIVATE_DEPS absl::str_format)
