# The assembler embeds these, so the compiler does not list them.
$(BUILD)/obj/tools/report/flame.o: tools/report/flame.html tools/report/flame.js
