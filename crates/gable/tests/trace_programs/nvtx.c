/* Uses NVTX through NVIDIA's own header, in each of the ways to give a message. */
#include <assert.h>
#include <nvtx3/nvToolsExt.h>
#include <unistd.h>

static nvtxEventAttributes_t event(nvtxMessageType_t type, nvtxMessageValue_t message) {
    return (nvtxEventAttributes_t){.version = NVTX_VERSION,
                                   .size = NVTX_EVENT_ATTRIB_STRUCT_SIZE,
                                   .messageType = type,
                                   .message = message};
}

int main(void) {
    const nvtxDomainHandle_t domain = nvtxDomainCreateA("library");
    const nvtxEventAttributes_t plain =
        event(NVTX_MESSAGE_TYPE_ASCII, (nvtxMessageValue_t){.ascii = "plain"});
    const nvtxEventAttributes_t registered =
        event(NVTX_MESSAGE_TYPE_REGISTERED,
              (nvtxMessageValue_t){.registered = nvtxDomainRegisterStringA(domain, "registered")});

    nvtxNameOsThreadA(getpid(), "main thread");
    nvtxNameCategoryA(1, "not recorded");
    assert(nvtxRangePushA("narrow") == 0);
    assert(nvtxRangePushW(L"wid\u00e9") == 1);
    assert(nvtxDomainRangePushEx(domain, &registered) == 0);
    assert(nvtxRangePop() == 1);
    assert(nvtxDomainRangePop(nvtxDomainCreateW(L"library")) == 0);
    assert(nvtxDomainRangePop(domain) < 0);
    assert(nvtxDomainRangePop(NULL) == 0);
    nvtxRangeEnd(nvtxRangeStartEx(&plain));
    nvtxDomainMarkEx(domain, &plain);
}
