; The cartridge header, and the routines that C cannot express.

	.module	start
	.globl	_main

JIFFY	= 0xFC9E

	.area	_CODE
	.ascii	"AB"
	.dw	start, 0, 0, 0, 0, 0, 0

start:
	di
	ld	sp, #0xE000
	jp	_main

; Interrupts are enabled only here, so the BIOS handler never cuts a VDP access in two.
_wait_vblank::
	ld	hl, #JIFFY
	ld	a, (hl)
	ei
1$:	cp	(hl)
	jr	z, 1$
	di
	ret

; R has only seven bits and moves in step with the code, so it is stirred into a running seed.
_random::
	ld	a, r
	ld	hl, #seed
	add	a, (hl)
	rrca
	rrca
	rrca
	xor	#0x5B
	ld	(hl), a
	ret

	.area	_HOME
	.area	_INITIALIZER
	.area	_GSINIT
	.area	_GSFINAL
	.area	_DATA
seed:	.ds	1
	.area	_INITIALIZED
