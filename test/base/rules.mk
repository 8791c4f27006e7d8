test/bin/plain/base/show: $(addprefix $(srcdir)/src/base/,settings.c message.c callsite.c image.c)
