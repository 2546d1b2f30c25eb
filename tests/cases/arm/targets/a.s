.globl _start
.thumb_func
_start: bx lr
.data
.long _start(TARGET1), _start(TARGET2)
