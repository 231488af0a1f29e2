// RUN: %verify

// expected-error @below {{storage must have 1 to 32 bits, not 0}}
!type = !quant.uniform<i0:f32, 1.0>

// -----

// expected-error @below {{storage must have 1 to 32 bits, not 64}}
!type = !quant.uniform<i64:f32, 1.0>

// -----

// expected-error @below {{expected a storage type}}
!type = !quant.uniform<f16:f32, 1.0>

// -----

// expected-error @below {{storage minimum -129 is below -128}}
!type = !quant.uniform<i8<-129:127>:f32, 1.0>

// -----

// expected-error @below {{storage maximum 256 is above 255}}
!type = !quant.uniform<u8<0:256>:f32, 1.0>

// -----

// expected-error @below {{storage maximum 449 is above 448}}
!type = !quant.uniform<f8E4M3FN<-448:449>:f32, 1.0>

// -----

// expected-error @below {{storage minimum 3 must be below the maximum 3}}
!type = !quant.uniform<i8<3:3>:f32, 1.0>

// -----

// expected-error @below {{the expressed type must be a float type, not i32}}
!type = !quant.uniform<i8:i32, 1.0>

// -----

// expected-error @below {{and the expressed type after the storage type}}
!type = !quant.uniform<i8, 1.0>

// -----

// expected-error @below {{expected a scale with a decimal point}}
!type = !quant.uniform<i8:f32, 2>

// -----

// expected-error @below {{scale 0 must be finite and positive}}
!type = !quant.uniform<i8:f32, 0.0>

// -----

// expected-error @below {{scale -1 must be finite and positive}}
!type = !quant.uniform<i8:f32:0, {1.0, -1.0}>

// -----

// expected-error @below {{scale nan must be finite and positive}}
!type = !quant.uniform<i8:f32, 0x7FF8000000000000>

// -----

// expected-error @below {{scale 70000 is outside the range of f16}}
!type = !quant.uniform<i8:f16, 70000.0>

// -----

// expected-error @below {{scale 1e-09 is outside the range of f16}}
!type = !quant.uniform<i8:f16, 1.0e-9>

// -----

// expected-error @below {{as the zero point}}
!type = !quant.uniform<i8:f32, 1.0:0.5>

// -----

// expected-error @below {{the zero point does not fit 64 bits}}
!type = !quant.uniform<i8:f32, 1.0:9223372036854775808>

// -----

// expected-error @below {{quantized dimension -1 must not be negative}}
!type = !quant.uniform<i8:f32:-1, {1.0}>

// -----

// expected-error @below {{expected a scale}}
!type = !quant.uniform<i8:f32:0, {}>

// -----

// expected-error @below {{block size 0 must be positive}}
!type = !quant.uniform<i8:f32:{0:0}, {1.0}>

// -----

// expected-error @below {{the rows of scales differ in length or depth}}
!type = !quant.uniform<i8:f32:{0:1}, { {1.0}, {1.0, 2.0} }>

// -----

// expected-error @below {{calibrated min 2 must be below max 1}}
!type = !quant.calibrated<f32<2.0:1.0>>

// -----

// expected-error @below {{!quant.quantile (lookup-table storage) is not supported}}
!type = !quant.quantile<u2:f16:f32, {-1.0, 0.0, 0.5, 1.0}:0.5>

// -----

// expected-error @below {{!quant.quantile (lookup-table storage) is not supported}}
!type = !quant.uniform<!quant.quantile<u2:f16, {-1.0, 0.0, 0.5, 1.0}>:f32, 0.5>

// -----

// expected-error @below {{quant.unifrom}}
!type = !quant.unifrom<i8:f32, 1.0>
