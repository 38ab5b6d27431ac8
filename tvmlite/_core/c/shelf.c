/* Things that are kept between uses, for whichever thread needs one next.

   A shelf has no lock and belongs to no thread, so neither a fork nor the unloading of a library can catch it out. */
#pragma once

#include "runtime.h"

enum { SHELF_PLACES = 64 };

typedef struct {
  void *_Atomic places[SHELF_PLACES];
} Shelf;

/* Returns null if it is empty. */
static void *shelf_take(Shelf *shelf) {
  for (void *_Atomic *place = shelf->places; place < shelf->places + SHELF_PLACES; ++place) {
    void *thing = atomic_load_explicit(place, memory_order_relaxed) ? atomic_exchange(place, NULL) : NULL;
    if (thing) {
      note_acquire(shelf);
      return thing;
    }
  }
  return NULL;
}

/* Returns false if it is full. */
static bool shelf_put(Shelf *shelf, void *thing) {
  note_release(shelf);
  for (void *_Atomic *place = shelf->places; place < shelf->places + SHELF_PLACES; ++place) {
    void *there = atomic_load_explicit(place, memory_order_relaxed);
    if (!there && atomic_compare_exchange_strong(place, &there, thing)) return true;
  }
  return false;
}
