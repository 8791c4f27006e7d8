test/bin/plain/cuda/units: $(common_objects) $(patsubst %,$(srcdir)/test/cuda/unit_%.c,batch context copy download graph pointer pool reduce waiter) \
	$(patsubst %,$(srcdir)/src/base/%.c,intervals report report_file report_output) \
	$(patsubst %,$(srcdir)/src/cuda/%.c,batch copy cuda_context doorbell fence graph idle ipc kernel ordered_download pin pointer \
		pool reduce scratch stream waiter waiter_moves warmup)
$(MPI_ABIS:%=test/bin/%/cuda/cases): $(patsubst %,$(srcdir)/test/cuda/%.c,contexts kinds ordering pinning)
