"""Measures what all cores can do at most: FMAs on registers, and reads from the last-level cache."""

import json

import numpy as np

import tilery
from tilery import runtime
from tilery.timing import sample_times

_STEPS, _READ_BYTES = 200_000, 8 * 2**20


def on_each_core(cores, length, lanes, steps, update):
    """A loop on each core, in which `update` computes %next from the vector %sum and the core's row of %data."""
    vector, data = f"vector<{lanes}xf32>", f"memref<{cores}x{length}xf32>"
    text = f"""
    func.func @main(%data: {data}) {{
      %first = arith.constant 0 : index
      %stride = arith.constant {lanes} : index
      %end = arith.constant {steps * lanes} : index
      scf.forall (%core) in ({cores}) {{
        %start = vector.load %data[%core, %first] : {data}, {vector}
        %factor = arith.constant dense<0.5> : {vector}
        %total = scf.for %i = %first to %end step %stride iter_args(%sum = %start) -> {vector} {{
          {update.format(data=data, vector=vector)}
          scf.yield %next : {vector}
        }}
        vector.store %total, %data[%core, %first] : {data}, {vector}
      }}
      return
    }}"""
    main, array = tilery.compile(text).main, np.ones((cores, length), np.float32)
    return sample_times(lambda: main(array))[0]


def main():
    cores, width = runtime.available_cpus(), runtime.host_target().vector_bytes // 4
    fma = "%next = vector.fma %sum, %factor, %factor : {vector}"
    read = "%x = vector.load %data[%core, %i] : {data}, {vector}\n%next = arith.addf %sum, %x : {vector}"
    steps = _READ_BYTES // cores // (32 * width)
    flops = 2 * 12 * width * _STEPS * cores / on_each_core(cores, 12 * width, 12 * width, _STEPS, fma)
    read_time = on_each_core(cores, steps * 8 * width, 8 * width, steps, read)
    print(json.dumps({"flops": flops, "bytes": steps * 32 * width * cores / read_time}))


if __name__ == "__main__":
    main()
