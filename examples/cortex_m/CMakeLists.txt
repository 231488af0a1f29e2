# Compiles a model with quant-compile, links it into firmware, and runs that in qemu:
#   cmake -S examples/cortex_m -B build && cmake --build build --target run
cmake_minimum_required(VERSION 3.20)
set(CMAKE_TOOLCHAIN_FILE ${CMAKE_CURRENT_LIST_DIR}/toolchain.cmake CACHE FILEPATH "")
set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "")
project(firmware C)

set(data ${PROJECT_SOURCE_DIR}/../../tests/data/tflite)
set(MODEL ${data}/mlp_int8.tflite CACHE FILEPATH "A model with one input and one output of codes")
set(SAMPLES ${data}/mlp_int8.npz CACHE FILEPATH "Its inputs for the self-test")
set(RUNTIME tflite-micro CACHE STRING "Whose bits to give")
set(CPU cortex-m4 CACHE STRING "cortex-m4 or cortex-m55")

if(CPU STREQUAL cortex-m4)
  set(machine mps2-an386)
  set(ram 0x21000000)
elseif(CPU STREQUAL cortex-m55)
  set(machine mps3-an547)
  set(ram 0x60000000)
else()
  message(FATAL_ERROR "This example has a board for cortex-m4 and cortex-m55, not for ${CPU}")
endif()
set(core -mcpu=${CPU} -mthumb -mfloat-abi=hard)
add_compile_options(${core} -Wall -Wextra)
add_link_options(${core})

# The model as a library, which is written again when the model changes.
find_program(QUANT_COMPILE quant-compile REQUIRED)
add_custom_command(
  OUTPUT net.c net.h
  COMMAND ${QUANT_COMPILE} ${MODEL} -o net.c --runtime ${RUNTIME} --target-cpu ${CPU}
          --integer-io --io-in-arena --self-test ${SAMPLES}
  DEPENDS ${MODEL} ${SAMPLES}
  VERBATIM)
add_library(net STATIC net.c)
target_include_directories(net PUBLIC ${PROJECT_BINARY_DIR})
target_compile_definitions(net PRIVATE
  NET_PROFILE NET_CODE_SECTION=".model_code" NET_WEIGHTS_SECTION=".model_weights")

# start.c and board.ld stand for those of your board.
add_executable(firmware main.c start.c)
target_link_libraries(firmware PRIVATE net m)
target_link_options(firmware PRIVATE
  -nostartfiles -Wl,--defsym=board_ram=${ram} -T${PROJECT_SOURCE_DIR}/board.ld)

add_custom_target(run
  COMMAND qemu-system-arm -M ${machine} -display none -serial none -monitor none -semihosting
          -icount shift=5,sleep=off -kernel $<TARGET_FILE:firmware>
  VERBATIM USES_TERMINAL)
