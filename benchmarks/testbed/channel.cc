// An 802.11b ad-hoc channel that ns-3 simulates in real time, between tap devices.
//
// usage: channel MBIT RANGE [TAP X Y]...
// Creates each TAP as a radio at (X, Y). Their Ethernet addresses must count up from 1, as ns-3's do.
// Radios more than RANGE metres apart neither hear nor disturb each other. Prints a line when the
// taps exist, and ends with its input.
#include <fcntl.h>
#include <linux/if.h>
#include <linux/if_tun.h>
#include <ns3/core-module.h>
#include <ns3/mobility-module.h>
#include <ns3/network-module.h>
#include <ns3/wifi-module.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <string>
#include <thread>
#include <vector>

using namespace ns3;
using Frame = std::vector<uint8_t>;

// An Ethernet header is the destination, the source and the type.
constexpr size_t SOURCE = 6, TYPE = 12, HEADER = 14;

struct Radio {
  int tap;
  Ptr<NetDevice> device;
};

// ns-3's reference counts are not atomic, so the reading thread names a radio by its index.
static std::vector<Radio> radios;

static void Transmit(size_t index, Frame frame) {
  Mac48Address destination;
  destination.CopyFrom(frame.data());
  auto payload = Create<Packet>(frame.data() + HEADER, frame.size() - HEADER);
  radios[index].device->Send(payload, destination, 256 * frame[TYPE] + frame[TYPE + 1]);
}

static bool Deliver(int tap, Ptr<NetDevice> device, Ptr<const Packet> payload, uint16_t type,
                    const Address& source) {
  Frame frame(HEADER + payload->GetSize());
  device->GetAddress().CopyTo(frame.data());
  source.CopyTo(frame.data() + SOURCE);
  frame[TYPE] = type / 256;
  frame[TYPE + 1] = type % 256;
  payload->CopyData(frame.data() + HEADER, payload->GetSize());
  return write(tap, frame.data(), frame.size()) >= 0;
}

static int CreateTap(const std::string& name) {
  ifreq request{};
  name.copy(request.ifr_name, IFNAMSIZ - 1);
  request.ifr_flags = IFF_TAP | IFF_NO_PI;
  int tap = open("/dev/net/tun", O_RDWR | O_NONBLOCK);
  if (tap < 0 || ioctl(tap, TUNSETIFF, &request) < 0) {
    perror(name.c_str());
    exit(1);
  }
  return tap;
}

static NetDeviceContainer InstallWifi(NodeContainer nodes, const std::string& mbit, double range) {
  // Linux keeps a frame until it is sent, where ns-3 would drop it after half a second.
  Config::SetDefault("ns3::WifiMacQueue::MaxDelay", TimeValue(Seconds(60)));
  YansWifiChannelHelper air = YansWifiChannelHelper::Default();
  air.AddPropagationLoss("ns3::RangePropagationLossModel", "MaxRange", DoubleValue(range));
  YansWifiPhyHelper phy;
  phy.SetChannel(air.Create());
  WifiMacHelper mac;
  mac.SetType("ns3::AdhocWifiMac");
  WifiHelper wifi;
  wifi.SetStandard(WIFI_STANDARD_80211b);
  wifi.SetRemoteStationManager("ns3::ConstantRateWifiManager", "DataMode",
                               StringValue("DsssRate" + mbit + "Mbps"));
  return wifi.Install(phy, mac, nodes);
}

static void ReadTaps() {
  std::vector<pollfd> watched;
  for (const Radio& radio : radios) watched.push_back({radio.tap, POLLIN, 0});
  watched.push_back({STDIN_FILENO, POLLIN, 0});
  uint8_t buffer[2048];
  while (poll(watched.data(), watched.size(), -1) < 0 || !watched.back().revents) {
    for (size_t index = 0; index < radios.size(); index++) {
      if (!watched[index].revents) continue;
      ssize_t size = read(watched[index].fd, buffer, sizeof buffer);
      if (size > ssize_t(HEADER))
        Simulator::ScheduleWithContext(index, Time(0), &Transmit, index, Frame(buffer, buffer + size));
      else if (watched[index].revents & POLLERR)
        watched[index].fd = -1;  // Its namespace is gone.
    }
  }
  _exit(0);
}

int main(int count, char** words) {
  GlobalValue::Bind("SimulatorImplementationType", StringValue("ns3::RealtimeSimulatorImpl"));
  NodeContainer nodes((count - 3) / 3);
  NetDeviceContainer devices = InstallWifi(nodes, words[1], std::stod(words[2]));
  for (uint32_t index = 0; index < nodes.GetN(); index++) {
    char** given = words + 3 + 3 * index;
    Radio radio{CreateTap(given[0]), devices.Get(index)};
    radio.device->SetReceiveCallback(MakeBoundCallback(&Deliver, radio.tap));
    auto place = CreateObject<ConstantPositionMobilityModel>();
    place->SetPosition({std::stod(given[1]), std::stod(given[2]), 0});
    nodes.Get(index)->AggregateObject(place);
    radios.push_back(radio);
  }
  // Without an event to wait for, the simulation would end at once.
  Simulator::Stop(Days(1));
  Simulator::ScheduleNow([] {
    std::thread(ReadTaps).detach();
    puts("ready");
    fflush(stdout);
  });
  Simulator::Run();
}
