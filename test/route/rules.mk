test/bin/plain/route/rule: $(srcdir)/src/mpi/route/table.c
test/bin/plain/route/judge: $(common_objects) $(patsubst %,$(srcdir)/src/%.c,cuda/pointer \
	$(addprefix mpi/route/,evidence ofi ucx verdict verdict_mpich))
$(MPI_ABIS:%=test/bin/%/route/libaware.so): $(patsubst %,$(srcdir)/test/route/aware_%.c,bounce coll handles p2p requests)

# One source stands for several libraries, which differ in what they export and import.
mpich_mocks = $(patsubst %,test/bin/plain/route/libch-%.so,ABI CPU INTEL INTEL_OLD MVAPICH2)
fabric_mocks = test/bin/plain/route/libofi-DLOPEN.so
test_programs += $(mpich_mocks) $(fabric_mocks)
$(mpich_mocks): $(srcdir)/test/route/libch.c
$(fabric_mocks): $(srcdir)/test/route/libofi.c
$(mpich_mocks) $(fabric_mocks): | $(test_driver)
	$(AM_V_CC)$(test_build) -shared -DAS_$(lastword $(subst -, ,$(basename $@)))
