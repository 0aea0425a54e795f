# Reads what "ptxas --verbose" said of some PTX, and then that PTX. Prints a line for each kernel,
# and fails if any function spills or has a stack.
#
# A TX2 has 32768 registers for a block. Given a kernel's __launch_bounds__, ptxas stays within that
# by spilling, so bounds and no spills mean that the block fits.

function refuse(name, problem) {
    print "FAIL: " name " " problem
    failed = 1
}

function number_before(words) {
    return match($0, "[0-9]+ " words) ? substr($0, RSTART, RLENGTH) + 0 : 0
}

/Compiling entry function/ { split($0, quoted, "'"); kernel = kernels[++count] = quoted[2] }
/Function properties for/ { name = $NF }
/bytes stack frame/ {
    stack[name] = number_before("bytes stack frame")
    spills[name] = number_before("bytes spill stores") + number_before("bytes spill loads")
    if (stack[name] || spills[name])
        refuse(name, "has " stack[name] " bytes of stack and spills " spills[name])
}
/Used [0-9]+ registers/ {
    registers[kernel] = number_before("registers")
}

/\.entry / { kernel = $0; sub(/.*\.entry /, "", kernel); sub(/\(.*/, "", kernel) }
$1 == ".maxntid" { threads[kernel] = ($2 + 0) * ($3 + 0) * ($4 + 0) }

END {
    if (!count)
        refuse(FILENAME, "holds no kernel")
    for (i = 1; i <= count; i++) {
        kernel = kernels[i]
        printf "  %3d registers x %d threads, %d bytes spilt, %d of stack: %s\n",
            registers[kernel], threads[kernel], spills[kernel], stack[kernel], kernel
        if (!registers[kernel] || !(kernel in stack))
            refuse(kernel, "has a report that this script cannot read")
        else if (!threads[kernel])
            refuse(kernel, "has no __launch_bounds__, so the size of its blocks is unknown")
    }
    exit failed
}
