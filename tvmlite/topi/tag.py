"""The tags of the library's stages."""

from tvmlite._exports import export_all
from tvmlite._ops.base.tags import BROADCAST as BROADCAST
from tvmlite._ops.base.tags import COMM_REDUCE as COMM_REDUCE
from tvmlite._ops.base.tags import COMM_REDUCE_IDX as COMM_REDUCE_IDX
from tvmlite._ops.base.tags import ELEMWISE as ELEMWISE
from tvmlite._ops.base.tags import INJECTIVE as INJECTIVE
from tvmlite._ops.base.tags import is_broadcast as is_broadcast
from tvmlite._ops.base.tags import is_injective as is_injective

export_all(__name__)
