mpi_sources += \
	src/mpi/coll/coll_node.c src/mpi/coll/coll_node.h \
	src/mpi/coll/collective.c src/mpi/coll/collective.h \
	src/mpi/coll/plan.c src/mpi/coll/plan.h \
	src/mpi/coll/rank_order.c src/mpi/coll/rank_order.h \
	src/mpi/core/call.h \
	src/mpi/core/comm.c src/mpi/core/comm.h \
	src/mpi/core/early.c src/mpi/core/early.h \
	src/mpi/core/error.c src/mpi/core/error.h \
	src/mpi/core/freed.c src/mpi/core/freed.h \
	src/mpi/core/handle_ref.c src/mpi/core/handle_ref.h \
	src/mpi/core/handover.c src/mpi/core/handover.h \
	src/mpi/core/helper.c src/mpi/core/helper.h \
	src/mpi/core/lifetime.c src/mpi/core/lifetime.h \
	src/mpi/core/lock.c src/mpi/core/lock.h \
	src/mpi/core/progress.c src/mpi/core/progress.h \
	src/mpi/core/request.c src/mpi/core/request.h \
	src/mpi/core/wait.c src/mpi/core/wait.h \
	src/mpi/datatype/buffer.c src/mpi/datatype/buffer.h \
	src/mpi/datatype/bytes.c src/mpi/datatype/bytes.h \
	src/mpi/datatype/layout.c src/mpi/datatype/layout.h \
	src/mpi/datatype/operator.c src/mpi/datatype/operator.h \
	src/mpi/datatype/probe_offsets.c src/mpi/datatype/probe_offsets.h \
	src/mpi/datatype/type.c src/mpi/datatype/type.h \
	src/mpi/datatype/type_contents.c src/mpi/datatype/type_contents.h \
	src/mpi/datatype/typemap.c src/mpi/datatype/typemap.h \
	src/mpi/datatype/typemap_array.c src/mpi/datatype/typemap_array.h \
	src/mpi/io/file.c src/mpi/io/file.h \
	src/mpi/io/file_stage.c src/mpi/io/file_stage.h \
	src/mpi/local/attach.c \
	src/mpi/local/local.h \
	src/mpi/local/pack.c \
	src/mpi/local/query.c src/mpi/local/query.h \
	src/mpi/p2p/match.c src/mpi/p2p/match.h \
	src/mpi/p2p/partitioned.c src/mpi/p2p/partitioned.h \
	src/mpi/p2p/persistent.c src/mpi/p2p/persistent.h \
	src/mpi/p2p/probe.c src/mpi/p2p/probe.h \
	src/mpi/p2p/receive.c src/mpi/p2p/receive.h \
	src/mpi/p2p/recv_stage.c src/mpi/p2p/recv_stage.h \
	src/mpi/p2p/send.c src/mpi/p2p/send.h \
	src/mpi/p2p/sendrecv.c src/mpi/p2p/sendrecv.h \
	src/mpi/p2p/transfer.h \
	src/mpi/rma/rma_separate.c src/mpi/rma/rma_separate.h \
	src/mpi/rma/rma_stage.c src/mpi/rma/rma_stage.h \
	src/mpi/rma/window.c src/mpi/rma/window.h \
	src/mpi/rma/window_access.c src/mpi/rma/window_access.h \
	src/mpi/rma/window_pending.c src/mpi/rma/window_pending.h \
	src/mpi/rma/window_sync.c src/mpi/rma/window_sync.h \
	src/mpi/rma/window_table.c src/mpi/rma/window_table.h \
	src/mpi/route/evidence.c src/mpi/route/evidence.h \
	src/mpi/route/quirks.c src/mpi/route/quirks.h \
	src/mpi/route/reach.c src/mpi/route/reach.h \
	src/mpi/route/route.c src/mpi/route/route.h \
	src/mpi/route/route_log.c src/mpi/route/route_log.h \
	src/mpi/route/table.c src/mpi/route/table.h \
	src/mpi/route/ucx.c src/mpi/route/ucx.h \
	src/mpi/stage/as_is.c src/mpi/stage/as_is.h \
	src/mpi/stage/blocks.c src/mpi/stage/blocks.h \
	src/mpi/stage/bounce.c src/mpi/stage/bounce.h \
	src/mpi/stage/mirror.c src/mpi/stage/mirror.h \
	src/mpi/stage/stage.c src/mpi/stage/stage.h
