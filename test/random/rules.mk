$(MPI_ABIS:%=test/bin/%/random/messages): $(patsubst %,$(srcdir)/test/random/%.c,area finish hold plan side work)
$(MPI_ABIS:%=test/bin/%/random/differential): $(patsubst %,$(srcdir)/test/random/%.c,\
	area case case_collectives case_local case_messages case_remote finish hold work)
