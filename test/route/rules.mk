test/bin/plain/route/rule: $(srcdir)/src/mpi/route/table.c
test/bin/plain/route/judge: $(common_objects) $(patsubst %,$(srcdir)/src/%.c,cuda/pointer mpi/route/evidence mpi/route/ucx)
$(MPI_ABIS:%=test/bin/%/route/libaware.so): $(patsubst %,$(srcdir)/test/route/aware_%.c,bounce coll handles p2p requests)
