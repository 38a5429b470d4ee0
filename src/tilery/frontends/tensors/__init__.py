"""The typed builder of linalg on tensors, onto which each front end is a table."""

from tilery.frontends.tensors.attention import *
from tilery.frontends.tensors.control import *
from tilery.frontends.tensors.creation import *
from tilery.frontends.tensors.dtypes import *
from tilery.frontends.tensors.elementwise import *
from tilery.frontends.tensors.functions import *
from tilery.frontends.tensors.gradients import *
from tilery.frontends.tensors.indexing import *
from tilery.frontends.tensors.nodes import located as located
from tilery.frontends.tensors.normalization import *
from tilery.frontends.tensors.parts import *
from tilery.frontends.tensors.products import *
from tilery.frontends.tensors.reductions import *
from tilery.frontends.tensors.searching import *
from tilery.frontends.tensors.sequences import *
from tilery.frontends.tensors.sizes import Shape as Shape
from tilery.frontends.tensors.sizes import Size as Size
from tilery.frontends.tensors.sizes import Symbolic as Symbolic
from tilery.frontends.tensors.sizes import ceildiv as ceildiv
from tilery.frontends.tensors.sizes import exact_quotient as exact_quotient
from tilery.frontends.tensors.sizes import max_size as max_size
from tilery.frontends.tensors.sizes import min_size as min_size
from tilery.frontends.tensors.sizes import volume as volume
from tilery.frontends.tensors.special import *
from tilery.frontends.tensors.tensor import Operand as Operand
from tilery.frontends.tensors.tensor import Spec as Spec
from tilery.frontends.tensors.tensor import Tensor as Tensor
from tilery.frontends.tensors.tensor import alike as alike
from tilery.frontends.tensors.tensor import as_size as as_size
from tilery.frontends.tensors.tensor import as_tensor as as_tensor
from tilery.frontends.tensors.tensor import broadcast_shapes as broadcast_shapes
from tilery.frontends.tensors.tensor import spec_of as spec_of
from tilery.frontends.tensors.views import *
from tilery.frontends.tensors.windows import *
