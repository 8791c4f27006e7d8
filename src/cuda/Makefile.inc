common_sources += \
	src/cuda/abi.h \
	src/cuda/capture.c src/cuda/capture.h \
	src/cuda/context.c src/cuda/context.h \
	src/cuda/driver.c src/cuda/driver.h \
	src/cuda/stream_list.c src/cuda/stream_list.h \
	src/cuda/submission.c src/cuda/submission.h

engine_sources += \
	src/cuda/batch.c src/cuda/batch.h \
	src/cuda/canary.c src/cuda/canary.h \
	src/cuda/copy.c src/cuda/copy.h \
	src/cuda/cuda_context.c src/cuda/cuda_context.h \
	src/cuda/cuda_context_state.h \
	src/cuda/doorbell.c src/cuda/doorbell.h \
	src/cuda/fence.c src/cuda/fence.h \
	src/cuda/graph.c src/cuda/graph.h \
	src/cuda/idle.c src/cuda/idle.h \
	src/cuda/ipc.c src/cuda/ipc.h \
	src/cuda/kernel.c src/cuda/kernel.h \
	src/cuda/kernels/changes.h \
	src/cuda/kernels/compare.h \
	src/cuda/kernels/digest.h \
	src/cuda/kernels/half.h \
	src/cuda/kernels/mailbox.h \
	src/cuda/kernels/move.h \
	src/cuda/kernels/move_list.h \
	src/cuda/kernels/pack.h \
	src/cuda/kernels/portable.h \
	src/cuda/kernels/reduce.h \
	src/cuda/kernels/reduction.h \
	src/cuda/kernels/ring.h \
	src/cuda/kernels/shape_table.h \
	src/cuda/kernels/wait.h \
	src/cuda/kernels/wait_reduce.h \
	src/cuda/managed.c src/cuda/managed.h \
	src/cuda/ordered_download.c src/cuda/ordered_download.h \
	src/cuda/pin.c src/cuda/pin.h \
	src/cuda/pointer.c src/cuda/pointer.h \
	src/cuda/pool.c src/cuda/pool.h \
	src/cuda/reduce.c src/cuda/reduce.h \
	src/cuda/scratch.c src/cuda/scratch.h \
	src/cuda/stream.c src/cuda/stream.h \
	src/cuda/waiter.c src/cuda/waiter.h \
	src/cuda/waiter_moves.c src/cuda/waiter_moves.h \
	src/cuda/waiter_reduce.c src/cuda/waiter_reduce.h \
	src/cuda/warmup.c src/cuda/warmup.h

# Each src/cuda/kernels/NAME.ptx becomes a string literal, for #include "NAME.ptx.inc".
ptx_files = $(wildcard $(srcdir)/src/cuda/kernels/*.ptx)
ptx_literals = $(ptx_files:$(srcdir)/src/cuda/kernels/%=generated/%.inc)

BUILT_SOURCES += $(ptx_literals)
CLEANFILES += $(ptx_literals)
EXTRA_DIST += $(ptx_files:$(srcdir)/%=%)

generated/%.ptx.inc: $(srcdir)/src/cuda/kernels/%.ptx
	$(AM_V_GEN)mkdir -p generated && sed -e 's/[\\"]/\\&/g' -e 's/.*/"&\\n"/' $< >$@.tmp && mv $@.tmp $@
