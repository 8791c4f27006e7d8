engine_sources += \
	src/node/ballot.c src/node/ballot.h \
	src/node/bitmap.c src/node/bitmap.h \
	src/node/board.c src/node/board.h \
	src/node/download.c src/node/download.h \
	src/node/exposure.c src/node/exposure.h \
	src/node/grant.c src/node/grant.h \
	src/node/grant_state.h \
	src/node/import.c src/node/import.h \
	src/node/inbox.c src/node/inbox.h \
	src/node/loan.c src/node/loan.h \
	src/node/node.c src/node/node.h \
	src/node/node_recv.c src/node/node_recv.h \
	src/node/node_send.c src/node/node_send.h \
	src/node/reclaim.c src/node/reclaim.h \
	src/node/record.c src/node/record.h \
	src/node/relay.c src/node/relay.h \
	src/node/rendezvous.c src/node/rendezvous.h \
	src/node/segment.c src/node/segment.h \
	src/node/shared.h \
	src/node/shared_window.h \
	src/node/sharing.c src/node/sharing.h \
	src/node/slot.c src/node/slot.h \
	src/node/spill.c src/node/spill.h \
	src/node/trust.c src/node/trust.h \
	src/node/waker.c src/node/waker.h \
	src/node/window_vote.c src/node/window_vote.h
