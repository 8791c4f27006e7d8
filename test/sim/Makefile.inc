# The simulated driver and its launcher. Every source in this folder but simulate.c goes into the library.

sim_sources = $(filter-out %/simulate.c,$(wildcard $(srcdir)/test/sim/*.c))
sim_objects = $(patsubst $(srcdir)/test/sim/%.c,test/sim/objects/%.o,$(sim_sources))
# UCX patches the driver's functions, and counts on their alignment.
sim_compile = mkdir -p $(@D) && $(COMPILE) -falign-functions=16 -iquote $(srcdir)/test -pthread

test/sim/objects/%.o: $(srcdir)/test/sim/%.c
	$(AM_V_CC)$(sim_compile) -fno-strict-aliasing -ffp-contract=off -MMD -MP -c -o $@ $<

test/sim/libcuda.so.1: $(sim_objects)
	$(AM_V_CCLD)$(sim_compile) -shared -Wl,-soname,libcuda.so.1 -Wl,-Bsymbolic -Wl,-z,nodelete -o $@ $(sim_objects) \
		$(LDFLAGS) $(LIBS) -lm

test/sim/libcuda.so: test/sim/libcuda.so.1
	$(AM_V_GEN)ln -sf libcuda.so.1 $@

test/simulate: $(srcdir)/test/sim/simulate.c $(srcdir)/test/sim/roster.h
	$(AM_V_CCLD)$(sim_compile) -o $@ $(srcdir)/test/sim/simulate.c $(LDFLAGS)

-include $(wildcard test/sim/objects/*.d)

noinst_DATA += test/sim/libcuda.so.1 test/sim/libcuda.so test/simulate
CLEANFILES += test/sim/libcuda.so.1 test/sim/libcuda.so test/simulate test/sim/objects/*.[od]
EXTRA_DIST += $(patsubst $(srcdir)/%,%,$(wildcard $(srcdir)/test/sim/*.[ch]))
