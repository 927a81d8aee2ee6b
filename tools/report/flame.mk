# The assembler embeds these, so the compiler does not list them.
$(BUILD)/obj/tools/report/formats/flame.o: tools/report/formats/flame.html tools/report/formats/flame.js
