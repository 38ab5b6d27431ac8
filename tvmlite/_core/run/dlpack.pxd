from tvmlite._core.run.dlpack_abi cimport DLManagedTensorVersioned, DLPackExchangeAPI
from tvmlite._core.run.storage cimport Storage


cdef DLPackExchangeAPI* exchange_api(type cls) except? NULL
cdef Storage import_managed(DLManagedTensorVersioned* managed)
cpdef Storage import_array(source)
