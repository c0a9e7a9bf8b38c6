// a * c + b * c = (a + b) * c. It holds for integers, which wrap, and not for floats.
pdl.pattern @factor : benefit(1) {
  %type = pdl.type : tensor<4xi32>
  %a = pdl.operand
  %b = pdl.operand
  %c = pdl.operand
  %left = pdl.operation "q.mul"(%a, %c : !pdl.value, !pdl.value) -> (%type : !pdl.type)
  %ac = pdl.result 0 of %left
  %right = pdl.operation "q.mul"(%b, %c : !pdl.value, !pdl.value) -> (%type : !pdl.type)
  %bc = pdl.result 0 of %right
  %root = pdl.operation "q.add"(%ac, %bc : !pdl.value, !pdl.value) -> (%type : !pdl.type)
  pdl.rewrite %root {
    %add = pdl.operation "q.add"(%a, %b : !pdl.value, !pdl.value) -> (%type : !pdl.type)
    %sum = pdl.result 0 of %add
    %product = pdl.operation "q.mul"(%sum, %c : !pdl.value, !pdl.value) -> (%type : !pdl.type)
    pdl.replace %root with %product
  }
}

// -(-x) = x
pdl.pattern @double_negation : benefit(1) {
  %type = pdl.type : tensor<4xi32>
  %x = pdl.operand
  %inner = pdl.operation "q.neg"(%x : !pdl.value) -> (%type : !pdl.type)
  %negated = pdl.result 0 of %inner
  %root = pdl.operation "q.neg"(%negated : !pdl.value) -> (%type : !pdl.type)
  pdl.rewrite %root {
    pdl.replace %root with (%x : !pdl.value)
  }
}
