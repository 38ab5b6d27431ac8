from tvmlite._core.dlpack_abi cimport DLManagedTensorVersioned, DLPackExchangeAPI
from tvmlite._core.storage cimport Storage


cdef DLPackExchangeAPI* exchange_api(type cls) except? NULL
cdef Storage import_managed(DLManagedTensorVersioned* managed)
cpdef Storage import_array(source)
