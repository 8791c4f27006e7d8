# The layout fuzzer calls the engine's own objects, which find the rest in libgpuferry.so.
layout_objects = $(filter src/cuda/% src/pack/% src/node/% src/mpi/datatype/%,$(lib_gpuferry_$(1)_so_OBJECTS))
layout_programs = $(foreach program,ranges fuzzer,test/bin/$(1)/datatype/$(program))

define layout_rules
$(layout_programs): $(srcdir)/test/datatype/fuzz_layout.c $(layout_objects) | lib/libgpuferry.so
$(layout_programs): private LIBS += -Llib -lgpuferry -Wl,-rpath,'$$$$ORIGIN/../../../../lib'
test/bin/$(1)/datatype/fuzzer:
	$$(AM_V_CC)$$(test_build) -fsanitize=fuzzer $$(call mpi_flags,CPPFLAGS) $$(call mpi_flags,LIBS)
endef
$(foreach abi,$(MPI_ABIS),$(eval $(call layout_rules,$(abi))))

$(MPI_ABIS:%=test/bin/%/datatype/cases): $(patsubst %,$(srcdir)/test/datatype/%.c,cost places lifetime)
