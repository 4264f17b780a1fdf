; The cartridge header, the start-up code, and the routines that C cannot express.

	.module	start
	.globl	_main

RSLREG	= 0x0138
ENASLT	= 0x0024
EXPTBL	= 0xFCC1
VECTORS	= 0xE000
HANDLER	= 0xE1E1

	.area	_CODE
	.ascii	"AB"
	.dw	start, 0, 0, 0, 0, 0, 0

start:
	di
	ld	sp, #VECTORS

	; The BIOS maps only 4000-7FFF. Put the same slot at 8000-BFFF.
	call	RSLREG
	rrca
	rrca
	and	#3
	ld	c, a
	ld	b, #0
	ld	hl, #EXPTBL
	add	hl, bc
	ld	a, (hl)
	and	#0x80
	or	c
	ld	c, a
	inc	hl
	inc	hl
	inc	hl
	inc	hl
	ld	a, (hl)
	and	#0x0C
	or	c
	ld	h, #0x80
	call	ENASLT
	di

	ld	hl, #0xC000
	ld	de, #0xC001
	ld	bc, #VECTORS - 0xC001
	ld	(hl), #0
	ldir

	; Interrupt mode 2 bypasses the BIOS handler, whose cost differs between machines.
	ld	hl, #VECTORS
	ld	de, #VECTORS + 1
	ld	bc, #256
	ld	(hl), #>HANDLER
	ldir
	ld	a, #0xC3
	ld	(HANDLER), a
	ld	hl, #interrupt
	ld	(HANDLER + 1), hl
	ld	a, #>VECTORS
	ld	i, a
	im	2
	jp	_main

; Interrupts are enabled only inside wait_vblank, so no VDP access is ever cut in two, and A is free.
; Status register 2 stays selected, for the command engine's busy flag.
interrupt:
	xor	a
	out	(0x99), a
	ld	a, #0x8F
	out	(0x99), a
	in	a, (0x99)
	ld	a, #2
	out	(0x99), a
	ld	a, #0x8F
	out	(0x99), a
	ld	(vblank), a
	ret

_wait_vblank::
	xor	a
	ld	(vblank), a
	ei
1$:	ld	a, (vblank)
	or	a
	jr	z, 1$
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

; A = count (0 is 256), DE = source.
_vram_write::
	ex	de, hl
	ld	b, a
	ld	c, #0x98
	otir
	ret

; HL = the values of VDP registers 32 to 46.
_vdp_command::
	in	a, (0x99)
	rrca
	jr	c, _vdp_command
	ld	a, #32
	out	(0x99), a
	ld	a, #0x91
	out	(0x99), a
	ld	bc, #0x0F9B
	otir
	ret

	.area	_HOME
	.area	_INITIALIZER
	.area	_GSINIT
	.area	_GSFINAL
	.area	_DATA
vblank:	.ds	1
seed:	.ds	1
	.area	_INITIALIZED
