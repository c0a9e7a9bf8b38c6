# make run MODEL=wake_word.tflite FEATURES=features.bin
CPU ?= cortex-m4
QOPT ?= qopt
FLAGS = -mcpu=$(CPU) -mthumb -mfloat-abi=hard -Os -Wall -Wextra -Werror
BOARD_cortex-m4 = mps2-an386
BOARD_cortex-m55 = mps3-an547

firmware.elf: main.c board.c board.h board.ld wake_word.o
	arm-none-eabi-gcc $(FLAGS) -nostartfiles -T board.ld main.c board.c wake_word.o -o $@

# This also writes wake_word.h.
wake_word.o: $(MODEL)
	$(QOPT) $(MODEL) --profile tflite-micro -t obj --cpu $(CPU) --float-abi hard \
	    --max-flash 120K --max-ram 28K -o $@

run: firmware.elf
	qemu-system-arm -M $(BOARD_$(CPU)) -display none -nic none -kernel firmware.elf \
	    -chardev stdio,id=console -semihosting-config enable=on,chardev=console,arg=$(FEATURES)

clean:
	rm -f firmware.elf wake_word.o wake_word.h

.PHONY: run clean
