test/bin/plain/route/rule: $(srcdir)/src/mpi/route/route_rule.c
test/bin/plain/route/judge: $(common_objects) $(patsubst %,$(srcdir)/src/%.c,cuda/pointer mpi/route/evidence mpi/route/ucx)
