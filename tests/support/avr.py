"""Runs C on a simulated AVR, where int has 16 bits and double has 32."""

import re
import shutil
import subprocess

import pytest

MCU = "atmega1284p"
needs_avr = pytest.mark.skipif(not all(map(shutil.which, ["avr-gcc", "simavr"])), reason="needs avr-gcc and simavr")

# The simulator prints what goes to the serial port, and stops at a sleep that nothing can end.
_BOARD = """
#include <avr/interrupt.h>
#include <avr/io.h>
#include <avr/sleep.h>
#include <stdio.h>

static int put(char c, FILE *stream) {
  loop_until_bit_is_set(UCSR0A, UDRE0);
  UDR0 = c;
  return 0;
}
static FILE serial = FDEV_SETUP_STREAM(put, NULL, _FDEV_SETUP_WRITE);
__attribute__((constructor)) static void start(void) { UCSR0B = 1 << TXEN0, stdout = &serial; }
__attribute__((destructor)) static void stop(void) { cli(); sleep_enable(); sleep_cpu(); }
"""


def compile_for_avr(folder):
    (folder / "board.c").write_text(_BOARD)
    command = ["avr-gcc", f"-mmcu={MCU}", "-std=gnu99", "-Os", *folder.glob("*.c"), "-o", folder / "avr.elf", "-lm"]
    return subprocess.run(command, capture_output=True, text=True)


def run_on_avr(folder):
    """Build every C file in `folder`, and return the lines that the program prints."""
    built = compile_for_avr(folder)
    assert built.returncode == 0, built.stderr
    command = ["simavr", "-m", MCU, "-f", "16000000", folder / "avr.elf"]
    printed = subprocess.run(command, capture_output=True, text=True, timeout=120).stderr
    return [line.rstrip(".") for line in re.sub(r"\x1b\[\d+m", "", printed).splitlines() if line]
