package abi

import "unsafe"

// lent holds the blocks that the host is filling, by address, so that the collector leaves them.
var lent = map[uint32][]byte{}

// offered is where the host's next list goes, if it is set.
var offered []byte

//go:linkname procPin runtime.procPin
func procPin() int

//go:linkname procUnpin runtime.procUnpin
func procUnpin()

//go:wasmimport wasi_snapshot_preview1 adapter_monotonic_clock_set_paused
func pauseClock(paused bool)

// realloc traps if it calls the host, as the collector and other goroutines would. Neither runs
// while this goroutine is pinned, and the collector catches up at the next ordinary allocation.
// Growing the heap still reads the clock, so the adapter answers with its last reading.
//
//go:wasmexport cabi_realloc
//go:nosplit
func realloc(old, oldSize, align, size uint32) uint32 {
	if size == 0 {
		return align
	}
	procPin()
	pauseClock(true)
	address := lend(old, oldSize, size)
	pauseClock(false)
	procUnpin()
	return address
}

// lend needs no alignment: a list's size is a multiple of it, and Go aligns a block by its size.
func lend(old, oldSize, size uint32) uint32 {
	block := offered
	offered = nil
	if len(block) < int(size) {
		block = make([]byte, size)
	}
	copy(block, Take(old, oldSize))
	address := addressOf(unsafe.SliceData(block))
	lent[address] = block
	return address
}

// The adapter asks for a page of stack and a page of state while Go's allocator is still starting.
var (
	adapterPages [2][1 << 16 / 8]uint64
	adapterTaken int
)

//go:wasmexport cabi_realloc_adapter
//go:nosplit
func reallocForAdapter(_, _, _, _ uint32) unsafe.Pointer {
	adapterTaken++
	return unsafe.Pointer(&adapterPages[adapterTaken-1])
}

// Take claims a string or list that the host wrote.
func Take(address, length uint32) []byte {
	if length == 0 {
		return nil
	}
	block := lent[address]
	delete(lent, address)
	return block[:length]
}

// Offer has the host write its next list straight into buffer. Offer(nil) withdraws it.
func Offer(buffer []byte) { offered = buffer }

func addressOf(data *byte) uint32 { return uint32(uintptr(unsafe.Pointer(data))) }
