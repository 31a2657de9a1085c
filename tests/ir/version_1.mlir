// Every later release must read this text. Add a line for each new op, and never change the spelling of another.
tinyad.version 1
func.func @every_op(%arg0: f64, %arg1: f64, %arg2: i64, %arg3: memref<?x?xf64>, %arg4: memref<?x?xf64, strided<[?, 1]>>, %arg5: memref<?xf64, strided<[?]>>) -> (f64, i64) attributes {overlaps = [[3, 4]]} {
  %c-3 = arith.constant -3 : i64
  %cst0 = arith.constant -inf : f64
  %c0 = arith.constant 0 : i64
  %cst1 = arith.constant nan : f64
  %cst2 = arith.constant 0.10000000149011612 : f32
  %c200_ui8 = arith.constant 200 : ui8
  %true = arith.constant true : i1
  %c2 = arith.constant 2 : i64
  %c1 = arith.constant 1 : i64
  %cst3 = arith.constant -0.0 : f64
  %0 = ad.mulf %arg0, %arg1 : f64
  %1 = ad.divf %arg0, %arg1 : f64
  %2 = ad.stop %arg0 : f64
  %3 = ad.surrogate %arg0, %arg1 : f64
  %4 = arith.addf %arg0, %arg1 : f64
  %5 = arith.subf %arg0, %arg1 : f64
  %6 = arith.mulf %arg0, %arg1 : f64
  %7 = arith.divf %arg0, %arg1 : f64
  %8 = arith.negf %arg0 : f64
  %9 = arith.remf %arg0, %arg1 : f64
  %10 = arith.maximumf %arg0, %arg1 : f64
  %11 = arith.minimumf %arg0, %arg1 : f64
  %12 = arith.addi %arg2, %c-3 : i64
  %13 = arith.subi %arg2, %c-3 : i64
  %14 = arith.muli %arg2, %c-3 : i64
  %15 = arith.floordivsi %arg2, %c-3 : i64
  %16 = arith.floormodsi %arg2, %c-3 : i64
  %17 = arith.minsi %arg2, %c-3 : i64
  %18 = arith.maxsi %arg2, %c-3 : i64
  %19 = arith.shli %arg2, %c-3 : i64
  %20 = arith.shrsi %arg2, %c-3 : i64
  %21 = arith.andi %arg2, %c-3 : i64
  %22 = arith.ori %arg2, %c-3 : i64
  %23 = arith.xori %arg2, %c-3 : i64
  %24 = arith.addi_overflows %arg2, %c-3 : i64
  %25 = arith.subi_overflows %arg2, %c-3 : i64
  %26 = arith.muli_overflows %arg2, %c-3 : i64
  %27 = math.floor %arg0 : f64
  %28 = math.ceil %arg0 : f64
  %29 = math.trunc %arg0 : f64
  %30 = math.roundeven %arg0 : f64
  %31 = math.absf %arg0 : f64
  %32 = math.copysign %arg0, %arg1 : f64
  %33 = math.sqrt %arg0 : f64
  %34 = math.cbrt %arg0 : f64
  %35 = math.hypot %arg0, %arg1 : f64
  %36 = math.powf %arg0, %arg1 : f64
  %37 = math.exp %arg0 : f64
  %38 = math.exp2 %arg0 : f64
  %39 = math.expm1 %arg0 : f64
  %40 = math.log %arg0 : f64
  %41 = math.log2 %arg0 : f64
  %42 = math.log10 %arg0 : f64
  %43 = math.log1p %arg0 : f64
  %44 = math.sin %arg0 : f64
  %45 = math.cos %arg0 : f64
  %46 = math.tan %arg0 : f64
  %47 = math.asin %arg0 : f64
  %48 = math.acos %arg0 : f64
  %49 = math.atan %arg0 : f64
  %50 = math.atan2 %arg0, %arg1 : f64
  %51 = math.sinh %arg0 : f64
  %52 = math.cosh %arg0 : f64
  %53 = math.tanh %arg0 : f64
  %54 = math.asinh %arg0 : f64
  %55 = math.acosh %arg0 : f64
  %56 = math.atanh %arg0 : f64
  %57 = math.erf %arg0 : f64
  %58 = math.erfc %arg0 : f64
  %59 = math.lgamma %arg0 : f64
  %60 = math.tgamma %arg0 : f64
  %61 = arith.cmpf olt, %arg0, %cst0 : f64
  %62 = arith.cmpi sgt, %arg2, %c0 : i64
  %63 = cf.expect %62 : i1
  %64 = arith.select %61, %cst1, %cst1 : f64
  %65 = arith.extf %cst2 : f32 to f64
  %66 = arith.truncf %arg0 : f64 to f32
  %67 = arith.sitofp %arg2 : i64 to f64
  %68 = arith.fptosi %arg0 : f64 to i64
  %69 = arith.trunci %arg2 : i64 to i32
  %70 = arith.extsi %69 : i32 to i64
  %71 = arith.extui %c200_ui8 : ui8 to i64
  %72 = arith.bitcast %arg0 : f64 to i64
  %73 = arith.assume_range %arg2 {high = 100, low = 0, typical = 7.5} : i64
  cf.assert(%63, %arg2) {error = @IndexError, message = "\"{}\" is \u2264 0\n"}
  cf.assert(%true) {error = @Diverged, message = ""}
  %74 = memref.alloc(%arg2, %c2) {zeroed = true} : memref<?x2xf64>
  %75 = memref.dim(%arg3) {axis = 0} : i64
  memref.assume_shape(%arg3, %75, %75)
  memref.assume_unwritten(%arg5) {advice = "Copy it.", cause = "v is written"}
  %76 = memref.view(%74, %c0, %c1, %arg2, %c1) {axes = [[0, 0]]} : memref<?xf64, strided<[?]>>
  %77 = arith.muli %arg2, %c2 : i64
  %78 = memref.reshape(%74, %77) : memref<?xf64>
  %79 = memref.reinterpret(%78) : memref<?xi64>
  memref.copy(%arg5, %76)
  %80 = memref.alloc() : memref<f64>
  memref.store %arg0, %80[] : memref<f64>
  linalg.matmul(%arg3, %arg4, %74)
  func.call(%arg3, %74) {callee = @linalg.solve, inputs = 1}
  %81 = cache.init() : !cache<f64>
  %82 = cache.init() : !cache<memref<?xf64, strided<[?]>>>
  cache.push(%82, %78)
  %83 = cache.at(%82, %c0) : memref<?xf64, strided<[?]>>
  %84 = scf.for %85 = %c0 to %arg2 step %c2 iter_args(%86 = %arg0) -> (f64) attributes {unroll = [2, f32]} {
    cache.push(%81, %86)
    %87 = memref.load %arg5[%85] : memref<?xf64, strided<[?]>>
    %88 = arith.mulf %86, %87 {fastmath = "contract"} : f64
    scf.yield %88 : f64
  }
  %89 = cache.pop(%81) : f64
  scf.parallel %90 = %c0 to %arg2 step %c1 {
    memref.accumulate %89, %80[] : memref<f64>
  }
  %91 = affine.parallel %92 = %c0 to %arg2 step %c1 iter_args(%93 = %cst3) -> (f64) {
    %94 = affine.for %95 = %c0 to %92 step %c1 iter_args(%96 = %93) -> (f64) {
      %97 = affine.load %arg3[%92, %95] : memref<?x?xf64>
      %98 = arith.cmpi slt, %95, %c2 : i64
      affine.if %98 {
        affine.store %97, %74[%92, %95] : memref<?x2xf64>
      }
      %99 = arith.addf %96, %97 : f64
      scf.yield %99 : f64
    }
    scf.yield %94 : f64
  }
  %100 = scf.if %61 -> (f64) {
    scf.yield %91 : f64
  } else {
    scf.yield %84 : f64
  }
  %101 = scf.while (%102 = %arg2, %103 = %true) : (i64, i1) -> (i64) {
    scf.condition(%103) %102 : i64
  } do {
  ^bb0(%104: i64):
    %105 = arith.subi %104, %c1 : i64
    %106 = arith.cmpi sgt, %105, %c0 : i64
    scf.yield %105, %106 : i64, i1
  }
  %107, %108 = ad.forward(%100, %arg1) {outputs = 1} : f64, f64 {
  ^bb0(%109: f64):
    %110, %111 = ad.reverse(%109, %arg1) {outputs = 1} : f64, f64 {
    ^bb0(%112: f64):
      %113 = math.sin %112 : f64
      scf.yield %113 : f64
    }
    scf.yield %111 : f64
  }
  func.return %108, %101 : f64, i64
}
